"""The rules of `screen`, which compare a new forecast with each series' own past."""

"""The results of the commands as plain data classes, and their JSON serialisation."""

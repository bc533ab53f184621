"""The workflow of each command: it calls reading, scoring, the analyses and the rules in order."""

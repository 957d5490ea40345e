"""The commands, in a folder for each subject."""

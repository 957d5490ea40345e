"""What the wheel installs for programs to import."""

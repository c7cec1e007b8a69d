"""The commands. Each imports the heavy libraries only when it runs."""

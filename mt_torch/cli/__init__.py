"""The `mt-torch` command: one thin file per subcommand."""

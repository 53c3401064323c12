"""Apps, bundles and accounts. The directory is itself an app, which runs outside the sandbox."""

DIRECTORY = "directory"  # its group's id

"""The `core-tf` command: one module for each verb."""

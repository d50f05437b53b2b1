"""`python -m core_tf`, which is the `core-tf` command."""

from core_tf.cli.main import main

if __name__ == "__main__":
    main()

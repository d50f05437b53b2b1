"""The devices of a process, and how work is divided among them."""

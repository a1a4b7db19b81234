"""The viewer that `satnav-gym view` serves. Its `app` and `server` modules need the `viewer` extra."""

"""Support for the other packages: compiling, threads, worker processes, atomic files and optional extras."""

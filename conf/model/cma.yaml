architecture: cma

"""The keys of `evolve.yaml` and of policies, and reading the YAML that holds them."""

"""Where a runner or a proposer runs: on this machine, in Docker, or on a Ray cluster."""

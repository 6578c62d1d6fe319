"""Running the jobs of a runner or a grader in a limited number of processes, with retries."""

"""The critic, which reads each change for leaked answers and other faults before it is scored."""

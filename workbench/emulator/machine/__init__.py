"""The state of a launch, and the scheduler that moves its threads."""

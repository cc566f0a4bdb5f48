"""What a sweep hands to the user: its output folder, its report and its models."""

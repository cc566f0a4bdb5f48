"""What is particular to one computer-vision task: its loss and its score."""

"""What a trained model is and what it reads, whether it is a run or a bundle."""

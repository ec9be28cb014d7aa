"""Fine-tuning on any labelled set: training, Grad-CAM and the comparison with people."""

"""The fine-tuning study of Heinke et al. (2021): training, Grad-CAM and the comparison with people."""

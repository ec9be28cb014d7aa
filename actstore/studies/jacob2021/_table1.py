"""The networks of the paper's Table 1. Each experiment's module has its own row."""

from actstore.analysis.study import PublishedTable

RANDOM = ("vgg16 random",)
TRAINED = ("vgg16", "alexnet", "googlenet", "resnet50", "resnet152")
TABLE_1 = PublishedTable("Table 1", "Jacob et al. 2021, Table 1", RANDOM + TRAINED, reference="vgg16")

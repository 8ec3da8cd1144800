import sys

from helpers import ROOT

# The measure of a segmentation is the benchmark's.
sys.path.append(str(ROOT))

"""The parts of EDF and BDF that edfio cannot do in blocks."""

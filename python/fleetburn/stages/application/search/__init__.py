"""The applications GRU and GST search a graph breadth first."""

"""Sharing arrays with other libraries, through DLPack and CUDA."""

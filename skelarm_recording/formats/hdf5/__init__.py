"""HDF5 episodes in the layout of mbodied, through h5py."""

from skelarm_recording.formats.hdf5.reading import read_hdf5
from skelarm_recording.formats.hdf5.writing import write_hdf5

__all__ = ['read_hdf5', 'write_hdf5']

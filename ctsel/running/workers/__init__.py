"""Where jobs run: in processes on this computer, or on Dask."""

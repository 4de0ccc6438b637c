"""`workbench bench views`: the views in real JupyterLab, beside ipympl and `interact`."""

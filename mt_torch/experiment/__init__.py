"""What the recipes run on: settings, data, cached steps on Lightning Fabric, and reports."""

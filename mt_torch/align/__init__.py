"""Word alignment: IBM model 1, HMMs trained to agree, and symmetrization."""

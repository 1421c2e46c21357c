"""Turkish: analysis by Zemberek, and the segmentation schemes of the FBK paper."""

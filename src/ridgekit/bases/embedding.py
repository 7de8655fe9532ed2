from ridgekit.bases.maps import Affine as Embedding

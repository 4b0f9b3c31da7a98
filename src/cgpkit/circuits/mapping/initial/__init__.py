"""A first mapping: from a logic network to library cells or LUTs.

- `covering`: `map_to_luts` and `map_to_cells`, which give a first mapping. Other packages start here.
- `cuts`: the priority cuts of each node, with their truth tables.
- `matching`: the cells that implement each truth table, and their linear delay models.
- `selection`: the choice of a cut and a cell for each literal, with area recovery.
- `buffering` and `sizing`: buffer trees and drive strengths, against the actual loads.
"""

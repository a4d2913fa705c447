# pargan train --task explicit --data DIR
# DIR holds source/, target/ and parameters.csv, which gives each target's p in real units.
preset: fast

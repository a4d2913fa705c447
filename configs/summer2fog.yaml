# pargan train --task summer2fog --data SYNTHIA --preset paper
# Supplement Tables 3b and 5 and Figure 3.
dataset: synthia
source: summer
targets: [fog]

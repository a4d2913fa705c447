# pargan train --task demo
# Drawn street scenes; nothing is downloaded. Under 5 minutes on 2 cores.
preset: fast
dataset: scenes
source: summer
targets: [winter, night]
size: 64
minutes: 2.5

# pargan train --task init_day2night --data INIT --preset paper
# Table 2b, Figures 1 and 4, and supplement Table 5 and Figure 4. Recordings are split 80:20.
preset: paper
dataset: init
source: day
targets: [night]

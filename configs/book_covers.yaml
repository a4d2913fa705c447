# pargan beams PHOTOS --out DIR --size 512
# pargan train --task book_covers --data DIR --preset paper
# Table 1, Figure 3, and supplement Tables 1 and 2 and Figure 2.
preset: paper
dataset: book_covers
ranges:
  x: [0, 1]
  y: [0, 1]
  intensity: [0, 1]
generator:
  skips: true
discriminator:
  scales: 3

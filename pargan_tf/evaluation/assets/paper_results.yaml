# Figures from "ParGAN: Learning Real Parametrizable Transformations", by task and metric.
# The matrices are transposed, so that generated sets run down as in our tables.
summer2winter:
  fid:
  - source: Table 2a
    rows: [p=0, p=0.25, p=0.5, p=0.75, p=1]
    columns: [source, target]
    values:
    - [76.361, 150.662]
    - [79.533, 147.997]
    - [92.919, 140.181]
    - [101.385, 137.599]
    - [100.634, 132.208]
  lpips:
  - source: Table 2a
    rows: [p=0, p=0.25, p=0.5, p=0.75, p=1]
    columns: [source, target]
    values:
    - [0.586, 0.625]
    - [0.591, 0.616]
    - [0.611, 0.605]
    - [0.618, 0.601]
    - [0.613, 0.59]
init_day2night:
  fid:
  - source: Table 2b
    rows: [p=0, p=0.25, p=0.5, p=0.75, p=1]
    columns: [source, target]
    values:
    - [95.625, 188.851]
    - [96.735, 183.41]
    - [101.213, 177.468]
    - [108.562, 166.436]
    - [115.793, 149.868]
  lpips:
  - source: Table 2b
    rows: [p=0, p=0.25, p=0.5, p=0.75, p=1]
    columns: [source, target]
    values:
    - [0.65, 0.734]
    - [0.654, 0.731]
    - [0.659, 0.721]
    - [0.668, 0.7]
    - [0.683, 0.679]
summer2softrain:
  fid:
  - source: Supplement Table 3a
    rows: [p=0, p=0.25, p=0.5, p=0.75, p=1]
    columns: [source, target]
    values:
    - [77.56, 258.961]
    - [84.117, 253.026]
    - [99.404, 240.897]
    - [123.534, 228.889]
    - [185.267, 210.79]
  lpips:
  - source: Supplement Table 3a
    rows: [p=0, p=0.25, p=0.5, p=0.75, p=1]
    columns: [source, target]
    values:
    - [0.583, 0.807]
    - [0.585, 0.789]
    - [0.614, 0.749]
    - [0.665, 0.72]
    - [0.703, 0.701]
summer2fog:
  fid:
  - source: Supplement Table 3b
    rows: [p=0, p=0.25, p=0.5, p=0.75, p=1]
    columns: [source, target]
    values:
    - [76.225, 179.929]
    - [85.276, 178.206]
    - [108.043, 169.597]
    - [125.122, 160.732]
    - [164.958, 151.933]
  lpips:
  - source: Supplement Table 3b
    rows: [p=0, p=0.25, p=0.5, p=0.75, p=1]
    columns: [source, target]
    values:
    - [0.584, 0.641]
    - [0.583, 0.614]
    - [0.596, 0.594]
    - [0.611, 0.584]
    - [0.637, 0.566]
summer2fall:
  fid:
  - source: Supplement Table 3c
    rows: [p=0, p=0.25, p=0.5, p=0.75, p=1]
    columns: [source, target]
    values:
    - [77.359, 162.797]
    - [80.647, 162.495]
    - [87.051, 161.036]
    - [95.664, 155.675]
    - [113.402, 155.786]
  lpips:
  - source: Supplement Table 3c
    rows: [p=0, p=0.25, p=0.5, p=0.75, p=1]
    columns: [source, target]
    values:
    - [0.585, 0.633]
    - [0.586, 0.626]
    - [0.589, 0.621]
    - [0.597, 0.611]
    - [0.608, 0.608]
summer2spring:
  fid:
  - source: Supplement Table 3d
    rows: [p=0, p=0.25, p=0.5, p=0.75, p=1]
    columns: [source, target]
    values:
    - [76.282, 149.165]
    - [77.612, 148.333]
    - [81.391, 150.723]
    - [85.515, 148.327]
    - [95.609, 144.94]
  lpips:
  - source: Supplement Table 3d
    rows: [p=0, p=0.25, p=0.5, p=0.75, p=1]
    columns: [source, target]
    values:
    - [0.584, 0.635]
    - [0.584, 0.628]
    - [0.587, 0.622]
    - [0.59, 0.617]
    - [0.604, 0.615]
summer2dawn:
  fid:
  - source: Supplement Table 3e
    rows: [p=0, p=0.25, p=0.5, p=0.75, p=1]
    columns: [source, target]
    values:
    - [74.068, 163.253]
    - [75.02, 162.684]
    - [81.797, 161.785]
    - [92.5742, 157.313]
    - [121.722, 155.643]
  lpips:
  - source: Supplement Table 3e
    rows: [p=0, p=0.25, p=0.5, p=0.75, p=1]
    columns: [source, target]
    values:
    - [0.584, 0.697]
    - [0.589, 0.685]
    - [0.642, 0.656]
    - [0.657, 0.645]
    - [0.664, 0.631]
summer2sunset:
  fid:
  - source: Supplement Table 3f
    rows: [p=0, p=0.25, p=0.5, p=0.75, p=1]
    columns: [source, target]
    values:
    - [74.363, 159.036]
    - [76.965, 157.723]
    - [83.311, 149.511]
    - [103.049, 142.353]
    - [134.259, 146.279]
  lpips:
  - source: Supplement Table 3f
    rows: [p=0, p=0.25, p=0.5, p=0.75, p=1]
    columns: [source, target]
    values:
    - [0.583, 0.663]
    - [0.583, 0.657]
    - [0.592, 0.645]
    - [0.614, 0.627]
    - [0.649, 0.612]
book_covers:
  fid:
  - source: Supplement Table 1
    rows: [x=0.1, x=0.3, x=0.5, x=0.7, x=0.9]
    columns: [x=0.1, x=0.3, x=0.5, x=0.7, x=0.9]
    values:
    - [41.739, 50.613, 52.887, 52.763, 51.103]
    - [47.339, 48.411, 51.408, 54.878, 55.345]
    - [52.822, 48.506, 46.358, 49.369, 53.384]
    - [48.888, 52.25, 50.455, 41.152, 45.096]
    - [46.95, 53.345, 54.313, 42.421, 38.2]
  - source: Table 1
    rows: [y=0.1, y=0.3, y=0.5, y=0.7, y=0.9]
    columns: [y=0.1, y=0.3, y=0.5, y=0.7, y=0.9]
    values:
    - [44.653, 45.999, 58.377, 52.312, 59.292]
    - [51.138, 39.51, 49.87, 50.086, 56.471]
    - [56.646, 44.004, 36.199, 39.629, 46.54]
    - [57.139, 51.397, 43.358, 33.255, 32.878]
    - [59.616, 56.183, 51.292, 38.819, 27.206]
  - source: Supplement Table 2
    rows: [intensity=0.1, intensity=0.3, intensity=0.5, intensity=0.7, intensity=0.9]
    columns: [intensity=0.1, intensity=0.3, intensity=0.5, intensity=0.7, intensity=0.9]
    values:
    - [38.434, 53.696, 50.36, 58.33, 69.816]
    - [43.924, 42.526, 35.291, 42.1, 51.095]
    - [54.309, 45.665, 34.303, 38.004, 46.816]
    - [60.664, 49.593, 36.321, 39.777, 45.315]
    - [64.754, 53.514, 38.541, 42.197, 46.511]
  lpips:
  - source: Supplement Table 1
    rows: [x=0.1, x=0.3, x=0.5, x=0.7, x=0.9]
    columns: [x=0.1, x=0.3, x=0.5, x=0.7, x=0.9]
    values:
    - [0.062, 0.08, 0.106, 0.114, 0.117]
    - [0.076, 0.061, 0.085, 0.101, 0.107]
    - [0.102, 0.08, 0.065, 0.076, 0.09]
    - [0.12, 0.103, 0.087, 0.06, 0.066]
    - [0.125, 0.115, 0.104, 0.074, 0.054]
  - source: Table 1
    rows: [y=0.1, y=0.3, y=0.5, y=0.7, y=0.9]
    columns: [y=0.1, y=0.3, y=0.5, y=0.7, y=0.9]
    values:
    - [0.064, 0.077, 0.109, 0.125, 0.134]
    - [0.084, 0.056, 0.082, 0.106, 0.12]
    - [0.115, 0.079, 0.055, 0.071, 0.095]
    - [0.134, 0.109, 0.083, 0.051, 0.059]
    - [0.147, 0.132, 0.108, 0.073, 0.041]
  - source: Supplement Table 2
    rows: [intensity=0.1, intensity=0.3, intensity=0.5, intensity=0.7, intensity=0.9]
    columns: [intensity=0.1, intensity=0.3, intensity=0.5, intensity=0.7, intensity=0.9]
    values:
    - [0.063, 0.107, 0.139, 0.171, 0.196]
    - [0.08, 0.065, 0.069, 0.089, 0.11]
    - [0.121, 0.073, 0.053, 0.06, 0.074]
    - [0.15, 0.09, 0.058, 0.055, 0.063]
    - [0.168, 0.105, 0.067, 0.059, 0.061]
summer2winter_night:
  fid:
  - source: Supplement Table 4
    rows: ['winter=0, night=0', 'winter=1, night=0', 'winter=0, night=1', 'winter=0.5, night=0', 'winter=0, night=0.5', 'winter=1,
        night=1', 'winter=0.75, night=0', 'winter=0, night=0.75']
    columns: [summer, winter, night]
    values:
    - [20.423, 127.738, 173.572]
    - [90.128, 116.896, 169.287]
    - [114.602, 135.517, 161.076]
    - [58.436, 119.847, 171.635]
    - [52.557, 155.389, 163.074]
    - [136.331, 146.648, 186.578]
    - [82.661, 120.264, 171.976]
    - [90.585, 133.728, 160.286]
  lpips:
  - source: Supplement Table 4
    rows: ['winter=0, night=0', 'winter=1, night=0', 'winter=0, night=1', 'winter=0.5, night=0', 'winter=0, night=0.5', 'winter=1,
        night=1', 'winter=0.75, night=0', 'winter=0, night=0.75']
    columns: [summer, winter, night]
    values:
    - [0.022, 0.626, 0.623]
    - [0.155, 0.599, 0.613]
    - [0.242, 0.621, 0.567]
    - [0.0764, 0.606, 0.614]
    - [0.09, 0.62, 0.606]
    - [0.199, 0.612, 0.6]
    - [0.111, 0.602, 0.613]
    - [0.178, 0.621, 0.582]
ablation1:
  fid:
  - source: Supplement Table 6
    rows: [ablation 1, ParGAN]
    columns: [p=0 against source, p=1 against target]
    values:
    - [29.754, 111.602]
    - [13.183, 109.25]
ablation2:
  fid:
  - source: Supplement Table 6
    rows: [ablation 2, ParGAN]
    columns: [p=0 against source, p=1 against target]
    values:
    - [13.285, 113.442]
    - [13.183, 109.25]
ablation3:
  fid:
  - source: Supplement Table 6
    rows: [ablation 3, ParGAN]
    columns: [p=0 against source, p=1 against target]
    values:
    - [13.849, 109.607]
    - [13.183, 109.25]
ablation4:
  fid:
  - source: Supplement Table 6
    rows: [ablation 4, ParGAN]
    columns: [p=0 against source, p=1 against target]
    values:
    - [16.217, 116.461]
    - [13.183, 109.25]
ablation5:
  fid:
  - source: Supplement Table 6
    rows: [ablation 5, ParGAN]
    columns: [p=0 against source, p=1 against target]
    values:
    - [13.666, 112.598]
    - [13.183, 109.25]
cyclegan:
  fid:
  - source: Supplement Table 5
    rows: [summer → winter, summer → softrain, summer → fog, summer → dawn, summer → sunset, day → night]
    columns: [CycleGAN, ParGAN at p=1]
    values:
    - [118.621, 132.208]
    - [201.941, 210.79]
    - [159.074, 151.934]
    - [171.494, 155.643]
    - [154.975, 146.279]
    - [120.99, 149.868]
  lpips:
  - source: Supplement Table 5
    rows: [summer → winter, summer → softrain, summer → fog, summer → dawn, summer → sunset, day → night]
    columns: [CycleGAN, ParGAN at p=1]
    values:
    - [0.597, 0.59]
    - [0.693, 0.701]
    - [0.567, 0.566]
    - [0.628, 0.631]
    - [0.601, 0.612]
    - [0.621, 0.679]

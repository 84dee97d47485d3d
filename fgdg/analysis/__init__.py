"""Figures of a trained model. Each takes one `Study`, or several to draw side by side, and needs no Trainer."""

from fgdg.analysis.all_figures import draw_all
from fgdg.analysis.augmentations import fourier_mixes, isda_neighbours
from fgdg.analysis.disk import poincare_disk
from fgdg.analysis.drawing import Drawing
from fgdg.analysis.heatmaps import grad_cam, grad_cam_grid
from fgdg.analysis.inversion import isda_generated
from fgdg.analysis.mistakes import confused_pairs, confusion_matrix
from fgdg.analysis.neighbours import tsne
from fgdg.analysis.study import Study
from fgdg.analysis.styles import style_space

"""Other patients, breaths and scanners, made of the few hosts."""

import cv2
import numpy as np

from ctsel.scans.coarse import in_plane
from training.canvas import Canvas, Planted
from training.hosts import Host

SHARE_THICKENED, THICK_MM = 0.25, (3.5, 7.5)
SHARE_WITH_AIR_IN_WALL = 0.08
SHARE_WINDOWED, SHARE_MASKED = 0.2, 0.04


def varied(host: Host, rng: np.random.Generator) -> Canvas:
    """The host's chest mirrored, turned, bent and stretched, perhaps in thicker slices."""
    box = host.box
    hu = np.maximum(host.hu[box], -1024).astype(np.float32)
    labels = host.lung[box] + 2 * host.doubtful[box].view("u1") + 4 * host.lesions[box]
    count, rows, columns = hu.shape
    if rng.random() < 0.85:
        y, x = np.indices((rows, columns), np.float32)
        middle = complex(columns, rows) / 2
        places = (x + 1j * y - middle) * np.exp(1j * rng.normal(0, 0.12)) + middle
        places = np.stack([places.real, places.imag], axis=-1).astype(np.float32)
        knots = rng.normal(0, 4.5 / host.spacing_mm[1], (2, 5, 6, 2)).astype(np.float32)
        top, bottom = (cv2.resize(k, (columns, rows), interpolation=cv2.INTER_CUBIC) for k in knots)
        top, bottom = places + top, places + bottom
        for index in range(count):
            bent = cv2.addWeighted(top, 1 - index / count, bottom, index / count, 0)
            hu[index] = cv2.remap(
                hu[index], bent, None, cv2.INTER_CUBIC, None, cv2.BORDER_REPLICATE
            )
            labels[index] = cv2.remap(labels[index], bent, None, cv2.INTER_NEAREST)
    if rng.random() < 0.5:
        hu, labels = hu[..., ::-1].copy(), labels[..., ::-1].copy()

    stretch = rng.uniform(0.85, 1.15) * rng.uniform((0.8, 0.92, 0.92), (1.12, 1.08, 1.08))
    spacing = host.spacing_mm * stretch
    if rng.random() < SHARE_THICKENED and (thick := rng.uniform(*THICK_MM)) > 1.4 * spacing[0]:
        fewer = round(count * spacing[0] / thick)
        stack = hu.reshape(count, -1)
        hu = cv2.resize(stack, (rows * columns, fewer), interpolation=cv2.INTER_AREA)
        hu = hu.reshape(fewer, rows, columns)
        labels = labels[((np.arange(fewer) + 0.5) * count / fewer).astype(int)]
        spacing[0] *= count / fewer

    focal, diffuse = (labels >= 4).astype(np.float32), np.zeros(hu.shape, bool)
    canvas = Canvas(hu, spacing, labels & 1 > 0, labels & 2 > 0, focal, diffuse, rng)
    voxels = np.flatnonzero(labels >= 4)
    for number, diameter in host.diameters_mm.items():
        if (own := voxels[labels.take(voxels) >> 2 == number]).size:
            centre = (np.mean(np.unravel_index(own, hu.shape), axis=1) + 0.5) * spacing
            hazy = diameter > 10 and np.median(hu.take(own)) < -450
            kind = "ground-glass" if hazy else "solid"
            canvas.lesions.append(Planted(centre, diameter * stretch[1:].mean(), kind))
    return canvas


def breathe(canvas: Canvas) -> None:
    """Healthy lung is denser at shallow breath, and most so at the back."""
    hu, rng = canvas.hu, canvas.rng
    now = np.median(hu[::4, ::4, ::4][canvas.lung[::4, ::4, ::4]])
    wanted = rng.uniform(-800, -700) if canvas.chance(0.15) else now + rng.normal(0, 25)
    share = (np.clip(wanted, -930, -690) - now) / -now
    slope = rng.uniform(-0.02, 0.05) + max(share, 0) * rng.uniform(0, 1.2)
    shares = share + slope * np.linspace(-1, 1, hu.shape[1], dtype=np.float32)[:, None]
    hu -= np.minimum(hu, 0) * shares.astype(np.float32) * canvas.reach
    if canvas.chance(0.4):  # more or less contrast agent in the blood
        hu += np.clip(hu - 70, 0, 150) * np.float32(rng.uniform(-0.8, 0.8))


def let_air_into_wall(canvas: Canvas) -> None:
    near = in_plane(cv2.dilate, canvas.lung.view(np.uint8), np.ones((9, 9), np.uint8)) > 0
    fat = (canvas.hu > -200) & (canvas.hu < canvas.rng.uniform(-50, 20)) & ~near
    pockets = canvas.clouds(canvas.between(5, 15)) + canvas.clouds(80) > canvas.rng.uniform(-1, 1)
    canvas.hu[fat & pockets] = canvas.rng.uniform(-1000, -850)


def scan_again(canvas: Canvas) -> None:
    """Another kernel and dose; sometimes the limits of an 8-bit window, or a lung mask."""
    rng, hu = canvas.rng, canvas.hu
    if canvas.chance(SHARE_WITH_AIR_IN_WALL):
        let_air_into_wall(canvas)
    if canvas.chance(0.6):
        sharpen = rng.uniform(-1, 0.9)
        blurred = in_plane(cv2.GaussianBlur, hu, (5, 5), rng.uniform(0.6, 1.0))
        hu += np.float32(sharpen) * (hu - blurred)
    if canvas.chance(0.55):
        noise = in_plane(cv2.GaussianBlur, canvas.grain(hu.shape), (3, 3), rng.uniform(0.3, 0.7))
        hu += noise * np.float32(canvas.between(5, 55) / noise[0].std())
    hu += np.float32(rng.normal(0, 10))
    if canvas.chance(SHARE_WINDOWED):
        np.minimum(hu, np.float32(rng.uniform(70, 280)), out=hu)
    if canvas.chance(SHARE_MASKED):
        hu[~canvas.lung] = 40

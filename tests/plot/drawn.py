"""Read back what a figure shows."""

import numpy as np


def marked(axes, gid):
    return [artist for artist in axes.get_children() if artist.get_gid() == gid]


def offsets(axes, gid):
    return [np.asarray(artist.get_offsets()) for artist in marked(axes, gid)]


def spans(axes, gid):
    """For each collection of line segments, an array indexed [segment, end, axis]."""
    return [np.reshape(artist.get_segments(), (-1, 2, 2)) for artist in marked(axes, gid)]


def row_names(axes):
    return [text.get_text() for text in axes.get_yticklabels()]


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def headings(figure):
    return [part.get_suptitle() for part in figure.subfigs]


def assert_readable(figure):
    """Everything is on the page, the axes have room, and no tick labels collide."""
    figure.draw_without_rendering()
    page, used = figure.bbox_inches, figure.get_tightbbox()
    assert (used.min >= -0.01).all()
    assert (used.max <= page.max + 0.01).all()
    for axes in figure.axes:
        assert axes.bbox.width > figure.bbox.width / 3
        for axis in (axes.xaxis, axes.yaxis):
            low, high = sorted(axis.get_view_interval())
            ticks = zip(axis.get_ticklocs(), axis.get_ticklabels(), strict=False)
            boxes = [text.get_window_extent() for at, text in ticks if low <= at <= high]
            assert all(box.count_overlaps(boxes) == 1 for box in boxes)

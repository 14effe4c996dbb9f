"""tf.image."""

import io

import numpy as np
from kit import attempt, data, dims, f32, fed, grads, i32, run, tol


def _bytes(*shape):
    return (128 + 127 * data(*shape)).astype(np.uint8)


def _colours(*shape):
    return abs(data(*shape, 3))


def _file(pixels, kind, mode=None, **options):
    from PIL import Image

    Image.fromarray(pixels).convert(mode).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def _each_alignment(tf, resize):
    options = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
    return grads(
        tf,
        lambda x: tf.concat([resize(x, [2, 7], **each) for each in options], 0),
        data(1, 5, 3, 1),
        dynamic=True,
    )


def bilinear(tf):
    return _each_alignment(tf, tf.image.resize_bilinear)


@tol(1e-4, 1e-5)
def bicubic(tf):
    return _each_alignment(tf, tf.image.resize_bicubic)


def nearest(tf):
    return _each_alignment(tf, tf.image.resize_nearest_neighbor)


def nearest_doubling(tf):
    return grads(tf, lambda x: tf.image.resize_nearest_neighbor(x, [4, 2]), data(1, 2, 2, 2))


def area_of_bytes(tf):
    return fed(
        tf,
        lambda x: [tf.image.resize_area(x, [2, 4], corners) for corners in (False, True)],
        _bytes(1, 7, 3, 1),
    )


def resize_area_of_one_pixel(tf):
    return fed(tf, lambda x: tf.image.resize_area(x, [3, 2], True), _bytes(1, 1, 3, 1))


def resize_area_keeps_nan_in_place(tf):
    image = np.float32([1, 2, np.inf, 4, 5, 6, np.nan, 8]).reshape(1, 1, 8, 1)
    return fed(tf, lambda x: tf.image.resize_area(x, [1, 4]), image)


def resize_keeps_or_changes_dtype(tf):
    def sizes(x):
        return [
            tf.image.resize_images(x, [3, 4]),
            tf.image.resize_images(x, [2, 2], tf.image.ResizeMethod.NEAREST_NEIGHBOR),
            tf.image.resize_images(x, [2, 9], preserve_aspect_ratio=True),
            tf.image.resize_image_with_pad(x, 5, 3),
        ]

    return fed(tf, sizes, _bytes(3, 4, 1))


def resize_of_version_2(tf):
    resize, x = tf.compat.v2.image.resize, _bytes(2, 3, 1)
    return run(tf, [resize(x, [3, 2]), resize(x, [2, 3]), resize(x, [3, 2], "nearest")])


def static_shapes(tf):
    x = tf.placeholder(tf.uint8, [None, None, 3])
    contents = tf.placeholder(tf.string, [])
    results = [
        tf.image.resize_images(x, [4, 5]),
        tf.image.resize_image_with_crop_or_pad(x, 4, 5),
        tf.image.resize_image_with_pad(x, 4, 5),
        tf.image.crop_to_bounding_box(x, 1, 1, 4, 5),
        tf.image.pad_to_bounding_box(x, 1, 1, 4, 5),
        tf.image.central_crop(tf.zeros([2, 9, 8, 3]), 0.5),
        tf.image.random_flip_left_right(x),
        tf.image.rgb_to_grayscale(x),
        tf.image.per_image_standardization(x),
        tf.image.decode_jpeg(contents, 3),
        tf.image.decode_png(contents),
        tf.image.decode_gif(contents),
    ]
    return [dims(y) for y in results]


def crops_and_pads(tf):
    def every(x):
        return [
            tf.image.crop_to_bounding_box(x, 1, 2, 2, 1),
            tf.image.pad_to_bounding_box(x, 1, 0, 6, 4),
            tf.image.central_crop(x, 0.4),
            tf.image.resize_image_with_crop_or_pad(x, 2, 6),
        ]

    return fed(tf, every, _bytes(5, 3, 1), dynamic=True)


def flips_and_turns(tf):
    def every(x, k):
        turned = [tf.image.rot90(x, 1), tf.image.rot90(x, -2), tf.image.rot90(x, k)]
        return [tf.image.flip_up_down(x), tf.image.transpose_image(x), *turned]

    return fed(tf, every, _bytes(1, 2, 3, 1), i32(3))


def seeded_flips(tf):
    x = _bytes(4, 1, 2, 1)
    singles = [tf.image.random_flip_left_right(x[0], seed=seed) for seed in range(2, 5)]
    return run(tf, [tf.image.random_flip_left_right(x, seed=1), *singles])


def boxes_cropped_and_resized(tf):
    boxes = f32([[0.1, 0.2, 0.9, 0.7], [0.8, -0.3, 0.3, 0.9]])
    return grads(
        tf, lambda x, b: tf.image.crop_and_resize(x, b, [1, 0], [2, 3]), data(2, 3, 4, 1), boxes
    )


def dtypes_convert(tf):
    def every(small, floats):
        convert = tf.image.convert_image_dtype
        wide = convert(small, tf.int16)
        return [
            wide,
            convert(wide, tf.uint8),
            convert(small, tf.float32),
            convert(floats, tf.uint8, saturate=True),
        ]

    return fed(tf, every, np.uint8([0, 7, 255]), f32([-1, 0.5, 1, 2]))


def colour_spaces(tf):
    names = "rgb_to_hsv hsv_to_rgb rgb_to_yiq yiq_to_rgb rgb_to_yuv yuv_to_rgb rgb_to_grayscale"
    x = np.concatenate([_colours(3), f32([[0, 0, 0], [0.5, 0.5, 0.5]])])
    return fed(tf, lambda x: [getattr(tf.image, name)(x) for name in names.split()], x)


def adjustments(tf):
    def every(x, small):
        return [
            tf.image.adjust_hue(x, -0.3),
            tf.image.adjust_saturation(x, 1.4),
            tf.image.adjust_gamma(x, 2, 0.5),
            tf.image.random_contrast(x, 0.2, 1.8, seed=3),
            tf.image.adjust_brightness(small, 0.3),
            tf.image.per_image_standardization(small),
        ]

    return fed(tf, every, _colours(2, 2), _bytes(2, 2, 1))


def edges(tf):
    def every(x):
        return [tf.image.total_variation(x), tf.image.sobel_edges(x), tf.image.image_gradients(x)]

    return fed(tf, every, data(1, 3, 2, 2))


@tol(1e-4, 1e-5)
def likeness(tf):
    def every(a, b):
        scales = tf.image.ssim_multiscale(a, b, 255, [0.3, 0.7], filter_size=3)
        return [tf.image.psnr(a, b, 255), tf.image.ssim(a[0], b[0], 255), scales]

    a = _bytes(2, 13, 12, 2)
    return fed(tf, every, a, a // 2 + a[::-1] // 4)


def suppression(tf):
    boxes = f32([[0, 0, 1, 1], [1, 1.1, 0, 0.1], [0, 0.6, 1, 1.6], [5, 5, 5, 5], [0, 9, 1, 10]])
    scores = f32([0.5, 0.9, 0.5, 0.7, 0.1])

    def every(boxes, scores):
        options = [(9,), (2,), (9, 0.2), (9, 0.9, 0.1)]
        return [tf.image.non_max_suppression(boxes, scores, *each) for each in options]

    return fed(tf, every, boxes, scores)


def boxes_drawn(tf):
    boxes = f32([[[0, 0, 0.7, 1.4], [0.4, 0.3, 1, 0.9]]])
    return run(tf, [tf.image.draw_bounding_boxes(data(1, 4, 4, n), boxes)[..., 0] for n in (1, 3)])


def decoding(tf):
    pixels = _bytes(2, 2, 3)
    jpeg, png = _file(_bytes(3, 2, 3), "JPEG"), _file(_bytes(1, 2, 4), "PNG")
    deep = _file(np.uint16([[1, 60000]]), "PNG", "I;16")
    decoded = [
        tf.image.decode_png(png),
        tf.image.decode_jpeg(png, channels=3),
        tf.image.decode_png(_file(pixels, "PNG", "P")),
        tf.image.decode_png(deep, dtype=tf.uint16),
        tf.image.decode_png(deep, channels=3),
        tf.image.decode_bmp(_file(pixels, "BMP")),
        tf.image.decode_image(_file(pixels, "GIF")),
        tf.image.decode_image(_file(pixels, "PNG", "L"), dtype=tf.float32),
        tf.image.decode_jpeg(jpeg, dct_method="INTEGER_ACCURATE"),
        tf.image.decode_jpeg(jpeg, channels=1, dct_method="INTEGER_ACCURATE"),
    ]
    return run(tf, decoded)


def encoding(tf):
    def round_trips(x):
        jpeg = tf.image.encode_jpeg(x, quality=80)
        return [
            tf.image.decode_png(tf.image.encode_png(x)),
            tf.image.decode_jpeg(jpeg, dct_method="INTEGER_ACCURATE"),
        ]

    return fed(tf, round_trips, _bytes(2, 3, 3))


def mistakes(tf):
    x, image = data(4, 4, 3), tf.image
    whole = _file(_bytes(30, 30, 3), "PNG")
    return [
        attempt(image.crop_to_bounding_box, x, 2, 2, 3, 1),
        attempt(fed, tf, lambda x: image.crop_to_bounding_box(x, 2, 2, 3, 1), x, dynamic=True),
        attempt(image.pad_to_bounding_box, x, 1, 1, 4, 9),
        attempt(image.central_crop, x, 0.0),
        attempt(image.flip_left_right, x[0]),
        attempt(image.resize_images, x, [2.5, 2]),
        attempt(image.resize_images, x, [2, 2], method=7),
        attempt(fed, tf, lambda size: image.resize_bilinear(x[None], size), i32([0, 2])),
        attempt(image.random_hue, x, 0.7),
        attempt(run, tf, image.decode_jpeg(b"not an image")),
        attempt(run, tf, image.decode_png(whole[:200])),
    ]

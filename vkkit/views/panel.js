// A panel's script. It reports a lack of room, and clicks on the picture, as shares of its width and of its height
// from the bottom.

const NARROW_PX = 600;

function render({ model, el }) {
  let narrow = null; // of this view: two of different widths must not keep overruling each other

  function clicked({ target, offsetX, offsetY }) {
    if (target.matches("img.vkkit-clickable"))
      model.send({ x: offsetX / target.clientWidth, y: 1 - offsetY / target.clientHeight });
  }

  new ResizeObserver(() => {
    el.closest(".vkkit-widget")?.addEventListener("click", clicked);
    if (!el.clientWidth || narrow === el.clientWidth < NARROW_PX) return;
    narrow = el.clientWidth < NARROW_PX;
    model.send({ narrow });
  }).observe(el);

  return attend(model, el);
}

export default { render };

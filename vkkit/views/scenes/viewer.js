// The page's half of the orbit viewer. The camera lives in Python; this only reports gestures and shows frames.
// One request is out at a time. Gestures made meanwhile are summed into the next, so no stale frame is ever drawn.

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const ZOOM_KEYS = { "+": -200, "=": -200, "-": 200 };
const SETTLED_MS = 200;

function render({ model, el }) {
  el.classList.add("vkkit-viewer");
  el.innerHTML = `
    <img tabindex="0" draggable="false" alt="The scene. Arrow keys turn it; plus and minus zoom."
         style="cursor: grab; touch-action: none; user-select: none">
    <div style="display: flex; flex-wrap: wrap; gap: 0 1em; align-items: baseline; margin-top: 4px">
      <label>Up <select></select></label><output></output>
    </div>
    <small>Drag to turn, wheel to zoom, Shift-drag to pan, double-click to reset.</small>`;
  const [image, up, status] = ["img", "select", "output"].map((tag) => el.querySelector(tag));
  up.append(...model.get("_axes").map((axis) => new Option(axis)));

  let gestures = null;
  let waiting = false;
  let settling = null;

  function request() {
    if (waiting || !gestures) return;
    clearTimeout(settling);
    model.send(gestures);
    [gestures, waiting] = [null, true];
  }

  function gesture(sums, settings = {}) {
    gestures = { ...gestures, ...settings };
    for (const [key, value] of Object.entries(sums)) gestures[key] = (gestures[key] ?? 0) + value;
    request();
  }

  // Distances are in heights of the picture, whatever size the page gives it.
  function drag(x, y, pans) {
    gesture(pans ? { pan_x: x, pan_y: y } : { turn_x: x, turn_y: y });
  }

  let last = null;
  image.onpointerdown = (event) => {
    image.setPointerCapture(event.pointerId);
    last = event;
  };
  image.onpointermove = (event) => {
    if (!last) return;
    const scale = 1 / image.clientHeight;
    drag((event.clientX - last.clientX) * scale, (event.clientY - last.clientY) * scale, event.shiftKey);
    last = event;
  };
  image.onlostpointercapture = () => (last = null);
  image.onmousedown = (event) => event.stopPropagation(); // or JupyterLab selects cells
  image.onclick = () => image.focus();
  image.ondblclick = () => gesture({}, { reset: true });
  image.onwheel = (event) => {
    event.preventDefault();
    gesture({ wheel: event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30) });
  };
  image.onkeydown = (event) => {
    if (isForNotebook(event)) return;
    if (event.key in ARROWS) drag(...ARROWS[event.key].map((step) => step / 20), event.shiftKey);
    else if (event.key in ZOOM_KEYS) gesture({ wheel: ZOOM_KEYS[event.key] });
    else return;
    event.preventDefault();
  };
  up.onchange = () => gesture({}, { up: up.value });

  function showFrame() {
    URL.revokeObjectURL(image.src);
    image.src = URL.createObjectURL(new Blob([model.get("_jpeg")], { type: "image/jpeg" }));
  }

  function showStatus() {
    status.textContent = model.get("status");
    up.value = model.get("_axis");
  }

  model.on("change:_jpeg", showFrame);
  model.on("change:status", showStatus);
  model.on("change:_axis", showStatus);
  model.on("msg:custom", () => {
    waiting = false;
    settling = setTimeout(() => model.send({ settled: true }), SETTLED_MS);
    request();
  });
  showFrame();
  showStatus();

  const leave = attend(model, el);
  return () => {
    URL.revokeObjectURL(image.src);
    leave();
  };
}

export default { render };

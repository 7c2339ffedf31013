// The page's half of widget.py. It is put in front of each widget's own script.

// A moved cell loses its views and gets new ones, so a widget counts as hidden only after this long without any.
const HIDDEN_AFTER_MS = 1000;
const ENDED = ["restarting", "autorestarting", "dead"];
let views = 0; // each widget has its own copy of this script

// In JupyterLab a bare key is a command: x cuts the cell. In a widget it belongs to the control that has the focus.
function isForNotebook(event) {
  const { ctrlKey, metaKey, altKey, shiftKey, key } = event;
  return ctrlKey || metaKey || altKey || key === "Escape" || (shiftKey && key === "Enter");
}

function routeKey(event) {
  if (!isForNotebook(event)) event.stopPropagation();
  if (event.key === "Escape") event.target.closest(".jp-Cell")?.focus({ preventScroll: true });
}

// The text boxes of ipywidgets stop every key, even those that save, run and leave. Undo and the like stay theirs.
function letShortcutsOut(event) {
  if (isForNotebook(event) && ["s", "Enter", "Escape"].includes(event.key)) event.stopPropagation = () => {};
}

// Looks after the keyboard, the kernel's end and the count of views. Returns the function that ends the view.
function attend(model, el) {
  const kernel = model.widget_manager.kernel;
  const notice = Object.assign(document.createElement("div"), { className: "vkkit-notice", role: "status" });
  notice.textContent = "This widget's kernel is gone. Run the cell again to use it.";
  el.prepend(notice);
  let ended = false;

  function update() {
    ended ||= Boolean(kernel && (kernel.isDisposed || ENDED.includes(kernel.status)));
    const root = el.closest(".vkkit-widget");
    if (!root) return;
    root.addEventListener("keydown", routeKey);
    root.addEventListener("keydown", letShortcutsOut, { capture: true });
    const restored = root.matches(".jupyter-widgets-disconnected"); // from state that was saved in the notebook
    const gone = ended || restored || kernel?.connectionStatus === "disconnected";
    root.classList.toggle("vkkit-gone", gone);
    for (const part of root.querySelectorAll("img, select, button, textarea, .widget-slider")) part.inert = gone;
  }

  const signals = kernel ? [kernel.statusChanged, kernel.connectionStatusChanged, kernel.disposed] : [];
  for (const signal of signals) signal.connect(update);
  const placed = new ResizeObserver(update); // until it is on the page, `el` has no root
  placed.observe(el);
  const report = () => ended || kernel?.isDisposed || model.send({ hidden: views === 0 });
  views += 1;
  report();

  return () => {
    for (const signal of signals) signal.disconnect(update);
    placed.disconnect();
    views -= 1;
    setTimeout(report, HIDDEN_AFTER_MS);
  };
}


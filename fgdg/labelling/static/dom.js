// Making elements. Text is only ever put in as text, so a name cannot become markup.

export const byId = (id) => document.getElementById(id);
export const count = (number) => number.toLocaleString("en");
export const percent = (share) => `${Math.round(100 * share)}%`;
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const about = (card) => [card.name, card.camera, card.time].filter(Boolean).join("  ·  ");

/** A name that may break after its underscores. */
export const breakable = (name) => name.split(/(?<=_)/).flatMap((part) => [part, document.createElement("wbr")]);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

// The browser's own lazy loading fetches whole screens ahead, and each picture costs the server a decoding.
const inSight = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    if (isIntersecting) target.src = target.dataset.source;
    if (isIntersecting || !target.isConnected) inSight.unobserve(target);
  }
});

/** An image that is fetched once it is in sight. `size` is small, medium or whole. */
export function picture(id, size) {
  const image = element("img", { alt: "", draggable: false });
  image.dataset.source = `pictures/${size}/${id}`;
  image.onerror = () => (image.alt = "This image cannot be read");
  inSight.observe(image);
  return image;
}

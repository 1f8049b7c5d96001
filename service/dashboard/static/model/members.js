// The members of a fleet that are predicted worst.
import { get, modelPath } from "../api.js";
import { fill, h } from "../dom.js";
import { counted, number } from "../format.js";
import { field } from "../forms.js";
import { table } from "../parts.js";
import { section } from "./section.js";

const LIMIT = 50;

export function members(id, signal) {
  const [note, list] = [h("p.muted"), h("div.scroll.compact.tall")];
  const least = h("input", {
    type: "number",
    min: 1,
    value: 1,
    onchange: () => least.reportValidity() && part.refresh(),
  });
  const filter = h("div.fields", {}, field("Least rows", least, "The loss of a new member says little.", "min_rows"));
  const part = section("Worst members", [filter, note, list], async () => {
    const query = { limit: LIMIT, min_rows: (least.validity.valid && least.value) || null };
    const { by, total, members: worst } = await get(`${modelPath(id)}/members`, query, signal);
    const some = worst.length < total ? `The worst ${worst.length} of ` : "";
    note.textContent = `${some}${counted(total, "member")}, by their loss on rows that they had not yet learned.`;
    const rows = worst.map((each) => [each.key, number(each.recent_loss), number(each.n_samples)]);
    fill(list, rows.length > 0 && table([[by], ["Recent loss", "number"], ["Rows", "number"]], rows));
  });
  part.element.open = true;
  return {
    element: part.element,
    show(view) {
      part.element.hidden = !view.summary.spec.by;
      return part.show(view);
    },
  };
}

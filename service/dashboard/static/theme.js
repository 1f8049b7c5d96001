// The theme follows the system until the button chooses one.
const KEY = "vermis-theme";
const THEMES = ["auto", "light", "dark"];

export function offerThemes(button) {
  function apply(theme) {
    document.documentElement.dataset.theme = theme;
    button.textContent = `Theme: ${theme}`;
    dispatchEvent(new Event("themechange"));
  }
  apply(localStorage.getItem(KEY) ?? "auto");
  button.addEventListener("click", () => {
    const next = THEMES[(THEMES.indexOf(document.documentElement.dataset.theme) + 1) % THEMES.length];
    localStorage.setItem(KEY, next);
    apply(next);
  });
}

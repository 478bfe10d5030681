import AxeBuilder from "@axe-core/playwright";
import type { Locator, Page } from "@playwright/test";
import { dialog, expect } from "./rig";

/** If set, the directory that gets a picture of each view, at each size and in each theme. */
const pictures = process.env.E2E_SCREENSHOTS;
const sizes = { desktop: { width: 1360, height: 900 }, phone: { width: 390, height: 844 } };
const looks = [
  ["desktop", "light"],
  ["phone", "dark"],
  ...(pictures
    ? ([
        ["desktop", "dark"],
        ["phone", "light"],
      ] as const)
    : []),
] as const;

/** Checks that the page, once it shows something, passes axe and fits each width. It ends at the first size. */
export async function inspect(page: Page, name: string, shown: Locator) {
  for (const [size, colorScheme] of looks) {
    await page.setViewportSize(sizes[size]);
    await page.emulateMedia({ colorScheme });
    await expect(shown).toBeVisible();
    await expect(page.getByText("Loading…")).toHaveCount(0);
    const where = `${name}-${size}-${colorScheme}`;
    const { violations } = await new AxeBuilder({ page }).setLegacyMode().analyze();
    const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
    expect
      .soft(
        serious.flatMap((v) => v.nodes.map((n) => `${v.id}: ${n.html}`)),
        where,
      )
      .toEqual([]);
    expect
      .soft(await page.evaluate(() => document.documentElement.scrollWidth), where)
      .toBeLessThanOrEqual(sizes[size].width);
    if (pictures) await page.screenshot({ path: `${pictures}/${where}.png`, fullPage: !(await dialog(page).count()) });
  }
  await page.setViewportSize(sizes.desktop);
}

// Like Patch, this is loaded when it is first shown.
import { useMemo } from "react";
import type { FileEdit } from "../api/model";
import { patchOf } from "./compare";
import Patch from "./Patch";

export default function EditPatch({ edit }: { edit: FileEdit }) {
  const patch = useMemo(() => patchOf(edit), [edit]);
  return <Patch path={edit.path} patch={patch} split={false} />;
}

// No event announces a change to these, so they are polled while they are shown.
import { useQuery } from "@tanstack/react-query";
import { get, path, search } from "../api/client";
import type { Delivery, DeliveryList, Notifications, ScheduleList } from "../api/types";

const polled = { refetchInterval: 3000, staleTime: 0 };

export const useSchedules = () =>
  useQuery({
    ...polled,
    queryKey: ["schedules"],
    queryFn: async () => (await get<ScheduleList>("/schedules")).schedules,
  });

/** A page of deliveries, or the one that has an id. */
export const useDeliveries = ({ id, ...filter }: { id: string; status: string; page_token: string }) =>
  useQuery({
    ...polled,
    queryKey: ["deliveries", id, filter],
    queryFn: async (): Promise<DeliveryList> =>
      id
        ? { deliveries: [await get<Delivery>(path`/deliveries/${id}`)], next_page_token: "" }
        : get<DeliveryList>(`/deliveries${search(filter)}`),
  });

export const useChannels = () =>
  useQuery({ ...polled, queryKey: ["notifications"], queryFn: () => get<Notifications>("/notifications") });
